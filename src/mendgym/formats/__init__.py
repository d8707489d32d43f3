"""What users' files hold: each format's version and upgrades, and the stored hashes. It works on plain JSON values."""
