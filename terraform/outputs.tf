# Terraform checks the preconditions of an output whether or not it is used, so they stand only once.
output "cloudinit_pre_nodeadm" {
  description = "For a node group of the terraform-aws-eks module. Add parts of your own with concat()."
  value       = local.parts

  precondition {
    condition     = var.binary_url == null || length(var.sha256) > 0
    error_message = "There is a binary_url but no sha256. Give a checksum for each architecture that the nodes have."
  }

  precondition {
    condition     = var.binary_url == null || length(var.sha256) < 2 || can(regex("\\{arch\\}", var.binary_url))
    error_message = "There are checksums for two architectures, but binary_url names one file. Put {arch} in it."
  }

  precondition {
    condition     = alltrue([for ms in values(local.milliseconds) : ms >= 1 && ms <= 86400000])
    error_message = "A timeout in the config is not a time from 1ms to 24h, such as 30s or 5m."
  }

  precondition {
    condition     = !local.has_changed_word && !local.has_long_number
    error_message = "Terraform reads a word of the config as a number, a boolean or a date, which would change it. Put quotes around such words in a hook's name, run and command and in a program's name and setup, and around long strings of digits."
  }

  precondition {
    condition     = length(local.mime) <= 16384
    error_message = "The user data would be larger than the 16384 bytes that EC2 allows. Move long hooks into files that are baked into the image, or that a short hook downloads."
  }
}

output "mime" {
  description = "A MIME document, for the userData of a Karpenter EC2NodeClass or, in base64, for a launch template."
  value       = local.mime
}
