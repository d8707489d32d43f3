#!/bin/sh
# Installs bubblewrap if that needs no password, and otherwise prints the command.
command -v bwrap >/dev/null && exit 0
if [ "$(uname)" != Linux ]; then
    echo "bubblewrap needs Linux. To run tests here, pass --sandbox docker or --sandbox podman."
    exit 0
fi

if command -v apt-get >/dev/null; then install="apt-get update -qq && apt-get install -y -qq bubblewrap"
elif command -v dnf >/dev/null; then install="dnf install -y bubblewrap"
elif command -v pacman >/dev/null; then install="pacman -S --noconfirm bubblewrap"
elif command -v zypper >/dev/null; then install="zypper install -y bubblewrap"
elif command -v apk >/dev/null; then install="apk add bubblewrap"
else
    echo "Running tests needs bubblewrap. Install it with your package manager."
    exit 0
fi

if [ "$(id -u)" = 0 ]; then sh -c "$install"; else sudo -n sh -c "$install" 2>/dev/null; fi ||
    echo "Running tests needs bubblewrap. Install it with: sudo sh -c '$install'"
