"""Each kind of source as rows of text: delimited files, workbooks and DataFrames."""
