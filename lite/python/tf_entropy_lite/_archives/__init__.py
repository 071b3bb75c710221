"""The `tf-entropy` command, `tel.open`, `tel.save` and `tel.load`: tensors in archives.

An archive's *content* is a file, or a folder's files one after another. It is cut into pieces,
which an index lists; docs/spec/archives.md specifies both. `readers` says where the tensors lie,
`cutting` and `guess` cut, `writer` codes, and `archive` reads back. Since the pieces cover every
byte, a reader that is wrong or gives up costs size, and never the content.

Importing NumPy takes as long as restoring 100 MB, so the command works on bytes. It loads NumPy
only for a base, and for NumPy's and HDF5's files.
"""
