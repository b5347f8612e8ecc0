# The authors', whichever method has pretrained.
online:
  backup_actions: 10
