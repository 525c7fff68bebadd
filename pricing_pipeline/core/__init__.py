"""The pricing maths: frames and arrays in and out, with no files, environment or clock."""
