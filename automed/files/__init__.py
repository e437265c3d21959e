"""Files that appear whole, their locks and formats, and the folders that automed keeps."""
