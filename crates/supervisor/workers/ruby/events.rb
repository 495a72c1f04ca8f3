# frozen_string_literal: true

module FissionConsole
  # The worker's events, which travel in the log's pipe.
  module Events
    # With its head, an event fits the 4,096 bytes that a pipe writes whole.
    MAX_TEXT = 3968
    MARK = ENV.delete("CONSOLE_MARK")
    # A copy, since the function may reopen or close its standard output.
    PIPE = $stdout.dup.binmode.tap { |pipe| pipe.sync = true }

    # @param kind [String]
    # @param id [String] the call's
    # @param text [String] cut to what one event holds
    # @return [void]
    def self.emit(kind, id = "-", text = "")
      bytes = text.byteslice(0, MAX_TEXT).force_encoding(Encoding::BINARY)
      PIPE.write("\0#{MARK} #{kind} #{id} #{bytes.bytesize}\n".b << bytes)
    end

    # Sends a text of any length.
    # @return [void]
    def self.emit_all(kind, id, text)
      0.step(text.bytesize - 1, MAX_TEXT) { |start| emit(kind, id, text.byteslice(start, MAX_TEXT)) }
    end

    # @param failure [Failure]
    # @param id [String] the call's
    # @return [void]
    def self.emit_failure(failure, id = "-")
      emit("retire") if failure.fatal?
      emit_all("trace", id, failure.trace)
      emit("error", id, failure.message)
    end
  end
end
