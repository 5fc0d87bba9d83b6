"""iniVation's files and USB cameras."""
