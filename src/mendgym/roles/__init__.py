"""What each role is asked, in words."""
