# frozen_string_literal: true

module FissionConsole
  # A Rack body, read part by part.
  class Stream
    READ_BYTES = 65_536

    # What Rack 3's streaming body writes to, from any thread, until it closes it.
    class Writer
      # @yieldparam part [Object]
      def initialize(&send)
        @send = send
        @ended = Queue.new
      end

      # @return [Integer]
      def write(*parts)
        raise IOError, "closed stream" if closed?

        parts.each(&@send).sum { |part| part.to_s.bytesize }
      rescue StandardError => e
        @ended.push(e).close unless closed?
        raise
      end

      # @return [self]
      def <<(part) = tap { write(part) }

      # @return [self]
      def flush = self

      # The request's body is in `rack.input`.
      # @return [String, nil]
      def read(length = nil, _buffer = nil) = length ? nil : +""

      # @return [nil]
      def close_read = nil

      # @return [void]
      def close = @ended.close
      alias close_write close

      # @return [Boolean]
      def closed? = @ended.closed?

      # Returns once it is closed, or raises what a write raised.
      # @return [void]
      def wait = @ended.pop&.then { |error| raise error }
    end

    # @param body [#each, #call]
    def initialize(body)
      @body = body
    end

    # @yieldparam part [String] bytes
    # @return [void]
    def each
      each_part { |part| yield part.to_s.b }
    end

    # The same, and then closes the body.
    # @return [void]
    def drain(&block)
      each(&block)
    ensure
      close
    end

    # @return [void]
    def close
      @body.close if @body.respond_to?(:close)
    end

    private

    # @return [void]
    def each_part(&block)
      if @body.respond_to?(:readpartial)
        yield @body.readpartial(READ_BYTES) until @body.eof?
      elsif @body.respond_to?(:each)
        @body.each(&block)
      else
        Writer.new(&block).tap { |writer| @body.call(writer) }.wait
      end
    end
  end
end
