# frozen_string_literal: true

require "json"

module FissionConsole
  # The adapter's frames: two lengths, a JSON head and a raw body.
  module Frames
    # @param source [IO, StringIO]
    # @return [Array(Hash, String), nil] the next head and body, or nil at the end
    def self.read(source)
      lengths = source.read(8) or return
      head_size, body_size = lengths.unpack("NN")
      [JSON.parse(source.read(head_size).force_encoding(Encoding::UTF_8)), source.read(body_size)]
    end

    # @param head [Hash]
    # @param body [String]
    # @return [String]
    def self.pack(head, body = "")
      encoded = JSON.generate(head)
      [encoded.bytesize, body.bytesize, encoded, body].pack("NNa*a*")
    end
  end
end
