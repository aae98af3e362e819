# The default. Copy this file to make your own, and keep only the lines that you change.
# A style is a colour, `on` a background, and words such as bold, dim or reverse.
dark: true
styles:
  text: "#d0d0d0 on #121212"
  muted: "#949494"
  faint: "#585858"                  # lines and guides
  title: "bold #ffffff"
  heading: "bold #bcbcbc"
  key: "bold #87afff"
  accent: "#d7afff"                 # the via chain
  panel: "on #262626"               # the top and bottom lines
  row: "on #303030"                 # the selected row
  selected: "bold #ffffff"          # the selected bar
  now: "#d7af5f"
  match: "#000000 on #ffd75f"       # in a log search
  alarm: "bold #ffffff on #af0000"  # stale data
  success: "#5faf87"
  success2: "#5faf5f"               # every other row, where rows touch
  running: "#5fd7ff"
  ghost: "#87afd7"
  failed: "bold #ff5f5f"
  warning: "bold #ffaf5f"           # late and missed
  blocked: "#ff87af"
