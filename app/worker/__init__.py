"""Build, launch, judge, diagnose. Knows no HTTP and no SQL."""
