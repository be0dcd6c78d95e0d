# `salt '*' state.apply unitscope` installs the static binary as /usr/local/bin/unitscope. First put the binary beside this
# file, as unitscope/unitscope in the master's file roots.
/usr/local/bin/unitscope:
  file.managed:
    - source: salt://unitscope/unitscope
    - user: root
    - group: root
    - mode: '0755'
