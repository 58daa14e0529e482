# prejoin installer 2. It has no shell variables, so that no template engine can empty them.
set -euo pipefail
# First, so that the policy also holds if what follows fails. `prejoin install` replaces it.
mkdir -p /etc/systemd/system/nodeadm-run.service.d /usr/local/bin
[ -e /etc/systemd/system/nodeadm-run.service.d/prejoin.conf ] || cat >/etc/systemd/system/nodeadm-run.service.d/prejoin.conf <<'END'
[Service]
Environment=PREJOIN_ON_FAILURE=${policy}
ExecStartPre=/bin/sh -c '[ ${policy} = join ] || [ -e /run/prejoin/released ] || { echo "prejoin: the join is held: prejoin is not installed" | timeout 5 tee -a /dev/console; exit 1; }'
END
systemctl daemon-reload
fail() {
  sed 's/^/prejoin: error: /; s/; fix: /\nprejoin:   fix: /' | timeout 5 tee -a /dev/console
  exit 1
}
checksum() {
  case "$(uname -m)" in
${checksums}
  esac
}
download() {
  until ${download}; do sleep 3; done
}
export -f download
trap 'rm -f /usr/local/bin/.prejoin.new' EXIT
[ -n "$(checksum)" ] || fail <<<"there is no checksum for $(uname -m); fix: give one for each architecture that the nodes have"
timeout ${seconds} bash -c download || fail <<<"the binary could not be downloaded in ${seconds} s; fix: check the URL, the node's route to it, and the node role's permission to read it"
sha256sum --check --status <<<"$(checksum)  /usr/local/bin/.prejoin.new" || fail <<<"the download has the wrong checksum; fix: give the checksum of the file at that URL"
chmod 755 /usr/local/bin/.prejoin.new
# A node that has no config would join with only a warning.
timeout 60 /usr/local/bin/.prejoin.new config >/dev/null || fail <<<"the node has no valid prejoin config; fix: see /var/log/cloud-init-output.log, and check that all of this user data reached the node"
timeout 120 /usr/local/bin/.prejoin.new install --now --on-failure ${policy} || fail <<<"prejoin install failed; fix: see /var/log/cloud-init-output.log"
