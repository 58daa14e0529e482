# Writes the config in the form of crates/tools/src/launch/generate/canonical.rs. A test holds the two to the same bytes.

locals {
  config = yamldecode(trimprefix(var.config, "\ufeff"))

  # Each list, in the order in which it is written, and the key that its entries start with.
  lists   = [{ name = "interfaces", first = "match" }, { name = "hooks", first = "name" }]
  entries = { for list in local.lists : list.name => try([for entry in local.config[list.name] : entry], []) }

  units = {
    for pair in flatten([
      for seconds, names in {
        "0.001" = ["ms", "msec", "millis"]
        "1"     = ["", "s", "sec", "secs", "second", "seconds"]
        "60"    = ["m", "min", "mins", "minute", "minutes"]
        "3600"  = ["h", "hr", "hrs", "hour", "hours"]
        "86400" = ["d", "day", "days"]
      } : [for name in names : { name = name, seconds = tonumber(seconds) }]
    ]) : pair.name => pair.seconds
  }
  timeout  = try(tostring(local.config.timeout), "5m")
  timeouts = distinct(concat([local.timeout], [for hook in local.entries.hooks : try(tostring(hook.timeout), "1m")]))
  # Zero for what is not a time.
  milliseconds = {
    for text in local.timeouts : text => can(regex("^ *([0-9.]+ *[a-z]* *)+$", text)) ? try(
      floor(sum([for term in regexall("([0-9.]+) *([a-z]*)", text) : 1000 * term[0] * local.units[term[1]]]) + 0.000001), 0
    ) : 0
  }
  times = { for text, ms in local.milliseconds : text => ms % 1000 == 0 ? "${ms / 1000}s" : "${ms}ms" }

  fields = concat(
    [for key, value in local.config : { lead = "", key = key, value = value } if !contains(["version", "interfaces", "hooks"], key)],
    flatten([
      for list in local.lists : [
        for index, entry in local.entries[list.name] : [
          for position, key in concat([list.first], [for key in keys(entry) : key if key != list.first]) : {
            lead  = position > 0 ? "    " : index > 0 ? "  - " : "${list.name}:\n  - "
            key   = key
            value = try(entry[key], null)
          }
        ]
      ]
    ]),
  )

  # Go's JSON has escapes that are not needed here, and may spell two others in its own way.
  respelled = { "\\u003c" = "<", "\\u003e" = ">", "\\u0026" = "&", "\\u0008" = "\\b", "\\u000c" = "\\f" }
  # One JSON escape, or one character.
  tokens = [
    for field in local.fields :
    regexall("(?s)\\\\u[0-9a-f]{4}|\\\\.|.", jsonencode(field.key == "timeout" ? try(local.times[field.value], null) : field.value))
  ]
  # There is no function for a character's number, so it is put together from the bytes of its UTF-8.
  utf8 = {
    for token in distinct(flatten(local.tokens)) :
    token => reverse([for byte in regexall("[0-9A-F]{2}", urlencode(token)) : parseint(byte, 16)]) if can(regex("[^ -~]", token))
  }
  code_points = {
    for token, bytes in local.utf8 : token => sum([
      for index, byte in bytes : pow(64, index) * (byte % (index + 1 < length(bytes) ? 64 : [128, 32, 16, 8][index]))
    ])
  }
  escapes = merge(local.respelled, { for token, code in local.code_points : token => format(code < 65536 ? "\\u%04x" : "\\U%08x", code) })

  values = [
    for index, tokens in local.tokens : join("", [
      for position, token in tokens : (
        local.fields[index].key == "run" && token == "\\n" && position + 2 < length(tokens)
        ? "\\n\\\n      ${tokens[position + 1] == " " ? "\\" : ""}"
        : lookup(local.escapes, token, token)
      )
    ])
  ]
  written   = join("", [for index, field in local.fields : "${field.lead}${field.key}: ${local.values[index]}\n"])
  canonical = "version: 1\n${replace(replace(replace(local.written, "$", "\\x24"), "{{", "{\\x7b"), "%%{", "%\\x7b")}"

  # yamldecode takes 0755 for a number, yes for true and 2026-01-01 for a time, and so would change such a word.
  words = flatten([
    [for hook in local.entries.hooks : [try(hook.name, ""), try(hook.run, ""), try(hook.command, [])]],
    [for rule in local.entries.interfaces : [try(rule.program.name, ""), try(rule.program.setup, "")]],
  ])
  has_changed_word = anytrue([
    for word in local.words :
    substr(jsonencode(word), 0, 1) != "\"" || try(can(formatdate("", word)) && length(split(word, var.config)) == 1, false)
  ])
  has_long_number = can(regex("[0-9]{11}", replace(jsonencode(local.config), "/\"(\\\\.|[^\"\\\\])*\"/", "")))
}
