"""Some of the files of torch's wheel, fetched without the others."""
