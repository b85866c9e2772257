"""Running a built kernel once, and seeing what memory it touched. Nothing here judges a value."""
