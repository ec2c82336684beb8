"""Page downloads and robots.txt handling."""
