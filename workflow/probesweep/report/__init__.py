"""The figures, report.html and findings.txt."""
