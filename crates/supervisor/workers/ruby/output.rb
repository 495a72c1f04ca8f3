# frozen_string_literal: true

require_relative "call"

module FissionConsole
  # Sends what is printed as the log of the call whose thread printed it.
  module Output
    # @return [void]
    def self.capture
      originals = [$stdout, $stderr]
      # `warn` and a thread's last exception bypass `write` while `$stderr` is the original.
      $stderr = $stderr.dup
      [*originals, $stderr].each { |stream| stream.extend(self).sync = true }
    end

    # @return [Integer]
    def write(*parts)
      call = Thread.current.group
      return super if @reopened || !call.is_a?(Call)

      text = parts.each_with_object(String.new) { |part, bytes| bytes << part.to_s.b }
      Events.emit_all("log", call.id, text)
      text.bytesize
    end

    # @return [self]
    def reopen(...)
      @reopened = true
      super
    end
  end
end
