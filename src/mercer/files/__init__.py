"""Users' data files: tables in any format, and LIBSVM's sparse rows."""
