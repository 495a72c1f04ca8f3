AllCops:
  TargetRubyVersion: 3.0
  NewCops: disable
  SuggestExtensions: false

Style/StringLiterals:
  EnforcedStyle: double_quotes

# A function's syntax error, `exit` or lack of memory must become that call's answer.
Lint/RescueException:
  Enabled: false

Metrics/AbcSize:
  Max: 25
