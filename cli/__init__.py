"""The osq command line: parsing and printing only."""
