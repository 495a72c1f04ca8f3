# frozen_string_literal: true

require_relative "text"

module FissionConsole
  # The function breaks a calling rule. Its message says it all, with no trace.
  class HandlerError < StandardError; end

  # What the function's owner is told of an exception.
  class Failure
    MAX_MESSAGE = 1000
    MAX_TRACE = 16_000

    # @param error [Exception]
    # @param root [String] the folder with the user's files
    # @param memory_mb [Integer]
    def initialize(error, root, memory_mb)
      @error = error
      @root = "#{root}/"
      @memory_mb = memory_mb
    end

    # @return [Boolean] whether the process must take no more calls
    def fatal? = @error.is_a?(NoMemoryError) || @error.is_a?(SystemExit)

    # @return [String] one line with the cause, file and line
    def message
      case @error
      when HandlerError then text.gsub(@root, "")
      when NoMemoryError then "the function ran out of memory: its limit is #{@memory_mb} MB"
      else "#{@error.class}: #{cause[0, MAX_MESSAGE]}#{place}".gsub(@root, "")
      end
    end

    # @return [String]
    def trace
      return "" if @error.is_a?(HandlerError)

      ["#{@error.class}: #{text}", *frames].join("\n\tfrom ").gsub(@root, "")[0, MAX_TRACE]
    end

    private

    # @return [String]
    def text = Text.from(@error.message)

    # @return [String]
    def cause = @error.is_a?(SystemExit) ? "the function exited with #{@error.status}" : text.lines.first.to_s.strip

    # @return [String, nil]
    def place
      frame = frames.find { |line| users?(line) }
      " (#{frame[/\A.+?:\d+/]})" if frame
    end

    # @return [Array<String>] without ours, or those of the server that called the user's code
    def frames
      lines = Array(@error.backtrace).map { |line| Text.from(line) }.reject { |line| line.start_with?("#{__dir__}/") }
      lines[0..lines.rindex { |line| users?(line) }]
    end

    # @return [Boolean]
    def users?(frame) = frame.start_with?(@root) && !frame.start_with?("#{@root}vendor/")
  end
end
