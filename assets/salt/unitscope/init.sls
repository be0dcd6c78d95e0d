# Installs the static binary. Put it beside this file, as unitscope/unitscope in the file roots.
/usr/local/bin/unitscope:
  file.managed:
    - source: salt://unitscope/unitscope
    - user: root
    - group: root
    - mode: '0755'
