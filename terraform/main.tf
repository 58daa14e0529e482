# The parts of `prejoin user-data`. A release always gives the same bytes, since changed user data replaces a fleet.

terraform {
  required_version = ">= 1.3"
}

locals {
  url  = join("\"$(uname -m)\"", [for piece in split("{arch}", coalesce(var.binary_url, "-")) : "'${replace(replace(piece, "'", "'\\''"), "$", "$''")}'"])
  file = "/usr/local/bin/.prejoin.new"

  # A checkout on Windows may have given the template CRs.
  installer = replace(templatefile("${path.module}/installer.sh.tftpl", {
    policy    = try(tostring(local.config.onFailure), "join")
    seconds   = max(1, floor(local.milliseconds[local.timeout] / 1000))
    checksums = join("\n", [for arch, sum in var.sha256 : "    ${arch}) echo ${lower(sum)} ;;"])
    download = (
      startswith(local.url, "'s3://")
      ? "aws s3 cp --only-show-errors ${local.url} ${local.file}"
      : "curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o ${local.file} ${local.url}"
    )
  }), "\r", "")

  node_config = join("\n", [
    "apiVersion: node.eks.aws/v1alpha1",
    "kind: NodeConfig",
    "metadata:",
    "  annotations:",
    "    prejoin/config: |",
    "      ${indent(6, chomp(local.canonical))}\n",
  ])

  parts = concat(
    [{ content_type = "application/node.eks.aws", content = local.node_config }],
    var.binary_url == null ? [] : [{ content_type = "text/x-shellscript", content = "#!/bin/bash\n${local.installer}" }],
  )

  mime = join("", concat(
    ["MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n"],
    [for part in local.parts : "--//\nContent-Type: ${part.content_type}\n\n${part.content}\n"],
    ["--//--\n"],
  ))
}
