"""What a finished study writes: study.json, findings in words, tables and report.html."""
