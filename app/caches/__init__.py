"""What a machine's workers keep on disk, to spare each other work."""
