# `salt '*' state.apply unitscope.protect` installs unitscope, and makes every stop or restart of salt-minion rescue the daemons
# that the minion has started. The pillar unitscope:protect can list other services in place of salt-minion.
include:
  - unitscope

{% for unit in salt['pillar.get']('unitscope:protect', ['salt-minion']) %}
{{ ('unitscope protects ' ~ unit) | json }}:
  unitscope.protected:
    - name: {{ unit | json }}
    - require:
      - file: /usr/local/bin/unitscope
{% endfor %}
