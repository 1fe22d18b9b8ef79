"""Which arms a study has: study files, the options that change them, and results files."""
