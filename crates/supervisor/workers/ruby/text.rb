# frozen_string_literal: true

module FissionConsole
  # Text of any origin, made safe to join and to send.
  module Text
    # @param value [Object]
    # @return [String] valid UTF-8
    def self.from(value) = value.to_s.dup.force_encoding(Encoding::UTF_8).scrub
  end
end
