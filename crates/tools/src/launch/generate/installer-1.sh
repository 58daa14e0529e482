set -euo pipefail
policy=@POLICY@ seconds=@SECONDS@
# First, so that the policy also holds if what follows fails. `prejoin install` replaces it.
gate=/etc/systemd/system/nodeadm-run.service.d/prejoin.conf
mkdir -p "$(dirname $gate)" /usr/local/bin
[ -e $gate ] || cat >$gate <<END
[Service]
Environment=PREJOIN_ON_FAILURE=$policy
ExecStartPre=/bin/sh -c '[ $policy = join ] || [ -e /run/prejoin/released ] || { echo "prejoin: the join is held: prejoin is not installed" | timeout 5 tee -a /dev/console; exit 1; }'
END
systemctl daemon-reload
fail() {
  printf 'prejoin: error: %s\nprejoin:   fix: %s\n' "$1" "$2" | timeout 5 tee -a /dev/console
  exit 1
}
arch=$(uname -m)
case $arch in
@CHECKSUMS@
  *) fail "there is no checksum for $arch" "add --sha256 $arch=HEX to prejoin user-data" ;;
esac
url=@URL@
file=$(mktemp /usr/local/bin/.prejoin.XXXXXX)
trap 'rm -f "$file"' EXIT
until timeout "$((seconds - SECONDS > 0 ? seconds - SECONDS : 1))" @DOWNLOAD@; do
  ((SECONDS + 3 < seconds)) || fail "the binary could not be downloaded in $seconds s" "check its URL, and the node's route and right to it"
  sleep 3
done
sha256sum --check --status <<<"$sum  $file" || fail "the download has the wrong checksum" "give --sha256 the sum of the file at that URL"
chmod 755 "$file"
# The gate would pass a node that has no config.
timeout 60 "$file" config >/dev/null || fail "the node has no valid prejoin config" "see /var/log/cloud-init-output.log, and check that all of this user data reached the node"
timeout 120 "$file" install --now --on-failure "$policy" || fail "prejoin install failed" "see /var/log/cloud-init-output.log"
