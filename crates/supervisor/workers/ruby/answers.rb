# frozen_string_literal: true

require_relative "frames"
require_relative "lambda_result"

module FissionConsole
  # The function breaks a calling rule. Its message says it all, with no trace.
  class HandlerError < StandardError; end

  # Turns what a handler returned or raised into an answer: a head and a body.
  module Answers
    MAX_MESSAGE = 1000
    MAX_TRACE = 16_000

    class << self
      # @param result [Object]
      # @return [Array(Hash, String)]
      def from_result(result)
        result = result.finish if result.respond_to?(:finish)
        case LambdaResult.to_rack(result) || result
        in [Integer => status, headers, body] if headers.respond_to?(:each_pair) then from_rack(status, headers, body)
        in Hash | Array then from_rack(200, { "content-type" => "application/json" }, JSON.generate(result))
        else from_rack(200, {}, result.to_s)
        end
      end

      # @param error [Exception]
      # @param root [String]
      # @return [Array(Hash, String)]
      def from_error(error, root)
        texts = error.is_a?(HandlerError) ? [error.message, ""] : explain(error, root)
        message, trace = texts.map { |text| Frames.text(text).gsub("#{root}/", "") }
        head = { error: { message: message, trace: trace[0, MAX_TRACE] } }
        head[:fatal] = true if error.is_a?(NoMemoryError) || error.is_a?(SystemExit)
        [head, ""]
      end

      private

      # @return [Array(Hash, String)]
      def from_rack(status, headers, parts)
        raise HandlerError, "the status #{status} is not 200 to 599" unless status.between?(200, 599)

        body = join(parts)
        pairs = header_pairs(headers)
        pairs << ["content-type", guess_type(body)] unless body.empty? || pairs.assoc("content-type")
        [{ status: status, headers: pairs }, body]
      end

      # Rack 2 joins a header's values with newlines; Rack 3 lists them.
      # @return [Array<Array(String, String)>]
      def header_pairs(headers)
        headers.each_pair.flat_map do |name, values|
          Frames.text(Array(values).join("\n")).split("\n").map { |value| [name.to_s.downcase, value] }
        end
      end

      # @return [String]
      def join(parts)
        return parts.to_s.b unless parts.respond_to?(:each)

        body = String.new
        parts.each { |part| body << part.to_s.b }
        parts.close if parts.respond_to?(:close)
        body
      end

      # @return [String]
      def guess_type(body)
        body.match?(/\A\s*<[!a-z]/i) ? "text/html; charset=utf-8" : "text/plain; charset=utf-8"
      end

      # @return [Array(String, String)] the one-line message and the trace
      def explain(error, root)
        lines = Array(error.backtrace).map { |line| Frames.text(line) }
        lines = lines.take_while { |line| !line.start_with?("#{__dir__}/") }
        place = lines.find { |line| line.start_with?("#{root}/") && !line.start_with?("#{root}/vendor/") }
        place = " (#{place[/\A.+?:\d+/]})" if place
        ["#{error.class}: #{cause_of(error)[0, MAX_MESSAGE]}#{place}",
         ["#{error.class}: #{Frames.text(error.message)}", *lines].join("\n\tfrom ")]
      end

      # @return [String]
      def cause_of(error)
        return "the function exited with #{error.status}" if error.is_a?(SystemExit)
        return "the function ran out of memory" if error.is_a?(NoMemoryError)

        Frames.text(error.message).lines.first.to_s.strip
      end
    end
  end
end
