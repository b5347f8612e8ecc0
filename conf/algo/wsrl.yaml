defaults:
  - offline: wsrl
  - online: wsrl
