"""The `tf-entropy` command and `tel.open`: files of tensors as archives.

An archive is a file cut into pieces, each coded as one stream, and an index; docs/spec/archives.md
specifies it. `readers` says where a file's tensors lie, `writer` cuts and codes, and `archive`
reads back. Since the pieces cover every byte, a reader that is wrong or gives up costs size, and
never the file.

Importing NumPy takes as long as restoring 100 MB, so the command works on bytes. Only `mapping`,
`tensor` and the readers of NumPy's and HDF5's files load it.
"""
