variable "config" {
  description = "The prejoin config, as YAML. Its comments and layout do not reach the user data."
  type        = string
  nullable    = false

  validation {
    condition     = can(keys(yamldecode(trimprefix(var.config, "\ufeff"))))
    error_message = "The config is not one YAML mapping. Give the text of the file, as with file(\"config.yaml\"), and check it with `prejoin lint`. If that passes, yamldecode() in `terraform console` gives the line."
  }

  validation {
    condition = length(setsubtract(
      try(keys(yamldecode(trimprefix(var.config, "\ufeff"))), []),
      ["version", "onFailure", "publish", "timeout", "repair", "cni", "interfaces", "hooks"],
    )) == 0
    error_message = "The config has a top-level key that prejoin does not know. `prejoin lint` names it."
  }

  validation {
    condition     = try(tostring(yamldecode(trimprefix(var.config, "\ufeff")).version), "1") == "1"
    error_message = "The config's version must be 1."
  }

  validation {
    condition = alltrue([
      for key, value in try(merge(yamldecode(trimprefix(var.config, "\ufeff"))), {}) :
      value == null || startswith(jsonencode(value), "[") if contains(["interfaces", "hooks"], key)
    ])
    error_message = "The config's interfaces and hooks must be lists."
  }

  validation {
    condition     = contains(["join", "block", "taint"], try(tostring(yamldecode(trimprefix(var.config, "\ufeff")).onFailure), "join"))
    error_message = "The config's onFailure must be join, block or taint."
  }
}

variable "binary_url" {
  description = "Where nodes get the binary, by HTTPS or from S3. {arch} stands for x86_64 or aarch64. Null if the image has prejoin."
  type        = string

  validation {
    condition     = var.binary_url == null || can(regex("^(https|s3)://[!-.0-z|~]+/[!-z|~]+$", replace(var.binary_url, "{arch}", "_")))
    error_message = "Give the https:// or s3:// URL of a file, in printable ASCII, with no spaces, and no braces but those of {arch}."
  }
}

variable "sha256" {
  description = "The binary's checksum for each architecture that the nodes have: x86_64, aarch64 or both."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for arch, sum in var.sha256 : contains(["x86_64", "aarch64"], arch) && can(regex("^[0-9a-fA-F]{64}$", sum))])
    error_message = "The keys are x86_64 and aarch64, and each value is the 64 digits that filesha256() gives."
  }
}
