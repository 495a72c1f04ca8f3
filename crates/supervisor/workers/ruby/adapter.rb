# frozen_string_literal: true

require "securerandom"
require "socket"
require_relative "frames"
require_relative "function"

# Fission's server loads every file in the order of their names, and this one comes first. The
# user's are left to Function, which sets their environment first and can explain their errors.
Fission::V2::Specializer.define_singleton_method(:load) { |_file| false }

module FissionConsole
  # Keeps the start of what the current call prints.
  module Log
    MAX_BYTES = 65_536
    CUT_NOTE = "\n[log cut at 64 KB]\n"
    KEPT = String.new

    # @return [String]
    def self.take
      kept = KEPT.slice!(0..)
      Text.from(kept.size > MAX_BYTES ? kept[0, MAX_BYTES - CUT_NOTE.size] + CUT_NOTE : kept)
    end

    # @return [Integer]
    def write(*parts)
      parts.each { |part| KEPT << part.to_s.b[0, MAX_BYTES + 1 - KEPT.size] }
      super
    end

    [$stdout, $stderr].each { |stream| stream.singleton_class.prepend(self) }
  end

  # The Fission adapter: serves the console's frames, and plain requests such as the timer's.
  class Adapter
    FRAME_TYPE = "application/vnd.fission-console.frame"
    REPORT_TIMEOUT_SECONDS = 2
    ROOT = File.dirname(__dir__)
    Request = Struct.new(:verb, :path, :query, :headers, :params, :body)

    def initialize
      secrets = ENV.fetch("CONSOLE_SECRETS_DIR", "/secrets")
      file = Dir.glob("#{secrets}/*/*/config.json").first
      raise "the function's configuration is not under #{secrets}" unless file

      @config = JSON.parse(File.read(file, encoding: Encoding::UTF_8))
    end

    # @param request [Rack::Request]
    # @return [Array] a Rack response
    def serve(request)
      return serve_plain(request) unless request.content_type == FRAME_TYPE

      call, body = Frames.read(request.body)
      head, body = call["revision"] == @config["revision"] ? run(call, body) : [{ stale: true }, ""]
      frame = Frames.pack(head.merge(pod: Socket.gethostname), body)
      # Thin adds no length, and Fission's router now and then cuts off an answer that has none.
      [200, { "Content-Type" => FRAME_TYPE, "Content-Length" => frame.bytesize.to_s }, [frame]]
    end

    private

    # @return [Array(Hash, String)]
    def run(call, body)
      cold = @function.nil?
      Log.take
      @function ||= load_function
      head, body = @function.is_a?(Exception) ? failed(@function) : answer(call, body)
      [head.merge(logs: Log.take, cold: cold), body]
    end

    # @return [Function, Exception]
    def load_function
      Function.new(@config, ROOT)
    rescue Exception => e
      e
    end

    # A frame holds the whole answer and log, so streams and background work end before it is sent.
    # @return [Array(Hash, String)]
    def answer(call, body)
      context = Context.new(Request.new(*call.values_at("method", "path", "query", "headers", "params"), body))
      response = @function.call(context)
      bytes = response.collect(call["max_response_bytes"])
      [{ status: response.status, headers: response.headers_for(bytes) }, bytes]
    rescue Exception => e
      failed(e)
    ensure
      context&.background&.finish { |error| $stderr.write(Failure.new(error, ROOT).trace, "\n") }
    end

    # @return [Array(Hash, String)]
    def failed(error)
      failure = Failure.new(error, ROOT)
      [{ error: { message: failure.message, trace: failure.trace }, fatal: (true if failure.fatal?) }.compact, ""]
    end

    # @return [Array] a Rack response
    def serve_plain(request)
      call = plain_call(request)
      started = Time.now
      head, body = run(call, request.body.read)
      head = { status: 500, headers: [] }.merge(head)
      if (trigger = request.get_header("HTTP_X_FISSION_TIMER_NAME"))
        report(head.slice(:status, :cold, :error, :logs).merge(id: call["id"], trigger: trigger), started)
        head[:status] = 200 if head[:status] == 404
      end
      rack_response(head, body)
    end

    # @return [Hash]
    def plain_call(request)
      headers = request.headers.merge("Content-Type" => request.content_type).compact
      { "id" => SecureRandom.uuid, "method" => request.request_method, "path" => request.path,
        "query" => request.query_string, "headers" => headers.transform_keys(&:downcase).to_a, "params" => {} }
    end

    # @return [Array] a Rack response
    def rack_response(head, body)
      warn head[:error].values if head[:error]
      headers = head[:headers].group_by(&:first).transform_values { |pairs| pairs.map(&:last).join("\n") }
      [head[:status], headers, [head[:error] ? "Internal Server Error" : body]]
    end

    # @return [void]
    def report(call, started)
      return unless @config["report"]

      timing = { started_at_ms: (started.to_f * 1000).to_i, duration_ms: ((Time.now - started) * 1000).to_i }
      post(@config["report"], JSON.generate(call.merge(timing, revision: @config["revision"])))
    rescue StandardError => e
      warn "could not report a scheduled call: #{e}"
    end

    # @return [void]
    def post(target, json)
      require "net/http"
      url = URI(target["url"])
      headers = { "Content-Type" => "application/json", "X-Console-Report-Key" => target["key"] }
      options = { use_ssl: url.scheme == "https",
                  open_timeout: REPORT_TIMEOUT_SECONDS, read_timeout: REPORT_TIMEOUT_SECONDS }
      # The nil is for no proxy, whatever the function's own variables say.
      Net::HTTP.start(url.hostname, url.port, nil, **options) { |http| http.post(url.request_uri, json, headers).value }
    end
  end

  ADAPTER = Adapter.new
end

# The method that Fission's Ruby server calls.
# @param context [Fission::Context]
# @return [Array] a Rack response
def fission_console_adapter(context) = FissionConsole::ADAPTER.serve(context.request)
