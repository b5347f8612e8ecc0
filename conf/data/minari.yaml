# A Minari dataset brings its own environment.
source: minari
id: null
