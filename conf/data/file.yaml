source: file
path: null
