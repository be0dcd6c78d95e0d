# Protects the minion's orphans from its own restarts. The pillar unitscope:protect can list other services.
include:
  - unitscope

{% for unit in salt['pillar.get']('unitscope:protect', ['salt-minion']) %}
{{ ('unitscope protects ' ~ unit) | json }}:
  unitscope.protected:
    - name: {{ unit | json }}
    - require:
      - file: /usr/local/bin/unitscope
{% endfor %}
