"""Turn a model's reply into changed files: extract, parse, locate, apply, render. Nothing here touches a disk."""
