# Packs a binary that is already built. build-rpm stages the files, and defines `stage` and `crate_version`.

# The binary is static and stripped, and may be for another architecture.
%global __os_install_post %{nil}
%global _build_id_links none
%global drop_in /etc/systemd/system/nodeadm-run.service.d/prejoin.conf
%global kubelet_drop_in /etc/systemd/system/kubelet.service.d/zz-prejoin.conf

Name: prejoin
Version: %{crate_version}
Release: 1
Summary: Prepares a Kubernetes node's network interfaces for XDP before the node joins
License: MIT OR Apache-2.0
AutoReqProv: no

%description
prejoin runs between nodeadm-config and nodeadm-run on an EKS node. It sets the
network interfaces up as the user data says, proves that XDP attaches, runs pre-join
hooks, and keeps the interfaces that way.

%install
cp -a %{stage}/. %{buildroot}

%post
# An upgrade does not bring back a gate that `prejoin uninstall` took away.
if [ "$1" = 1 ] || [ -e %{drop_in} ]; then
    /usr/bin/prejoin install >/dev/null || exit
    [ ! -d /run/systemd/system ] || systemctl try-restart --no-block prejoin-daemon.service prejoin-publish.service prejoin-nri.service
fi

%preun
if [ "$1" = 0 ]; then
    # First, and without the binary, which may be what is broken: a gate that is left over could hold every join.
    rm -f %{drop_in} %{kubelet_drop_in} || exit
    /usr/bin/prejoin uninstall >/dev/null || :
fi

%postun
[ "$1" != 0 ] || [ ! -d /run/systemd/system ] || systemctl daemon-reload

%files
/usr/bin/prejoin
/usr/lib/systemd/system/prejoin*
/usr/share/bash-completion/completions/prejoin
/usr/share/fish/vendor_completions.d/prejoin.fish
/usr/share/zsh/site-functions/_prejoin
/usr/share/prejoin
%doc /usr/share/doc/prejoin
%doc /usr/share/man/man1/prejoin*.1.gz
%license /usr/share/licenses/prejoin
%ghost %attr(644, root, root) %{drop_in}
%ghost %attr(644, root, root) %{kubelet_drop_in}
%ghost /etc/systemd/system/multi-user.target.wants/prejoin.service
%ghost /etc/systemd/system/multi-user.target.wants/prejoin-daemon.service
