# The authors'.
online:
  hidden: ${oc.select:..offline.hidden,[256,256,256]}
  target_critics: 1
  backup_entropy: false
