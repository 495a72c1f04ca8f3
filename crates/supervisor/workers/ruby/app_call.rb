# frozen_string_literal: true

require_relative "background"
require_relative "call"
require_relative "forwarded"
require_relative "stream"

module FissionConsole
  # An application's call under Puma. It is done when its response, its `rack.after_reply` work and any socket that it
  # hijacked have all ended.
  class AppCall
    ID = "HTTP_X_CONSOLE_CALL"

    # A Rack body whose failure is the call's.
    class Body
      # @param body [#each, #call]
      # @param guard [#call] runs a block, and reports what it raises
      def initialize(body, guard)
        @stream = Stream.new(body)
        @guard = guard
      end

      # @return [void]
      def each(&block) = @guard.call { @stream.each(&block) }

      # Puma would skip its hooks, which end the call, if this raised.
      # @return [void]
      def close
        @guard.call { @stream.close }
      rescue Puma::ConnectionError
        nil
      end
    end

    # @param env [Hash] Puma's
    # @param assignment [Assignment]
    def initialize(env, assignment)
      @env = env
      @call = Call.new(env.delete(ID), assignment)
      @lock = Mutex.new
      @unfinished = [:response]
      env.delete("HTTP_X_CONSOLE_PARAMS")
      Forwarded.apply(env).update("SCRIPT_NAME" => Forwarded.prefix(env), "rack.errors" => $stderr)
      watch_hijack
      watch_reply
    end

    # @param app [#call]
    # @return [Array] a Rack response
    def answer(app)
      status, headers, body = app.call(@env)
      # Puma only closes this.
      return [200, {}, wrap(body || [])] if @hijacked
      raise HandlerError, "the application must return [status, headers, body]" unless headers && body

      [Integer(status), for_puma(headers), wrap(body)]
    rescue Exception => e
      fail_with(e)
      [500, { "x-console-failed" => "1" }, [""]]
    end

    private

    # Ours is the first hook, and runs the application's. Puma 7 adds `rack.response_finished`, which it runs later,
    # in reverse order.
    # @return [void]
    def watch_reply
      hooks, last_hooks = @env.values_at("rack.after_reply", "rack.response_finished")
      hooks << lambda do
        Background.new(hooks.drop(1)).finish { |error| @call.report(error) }
        hooks.clear
        last_hooks ? last_hooks.unshift(->(*) { end_response }) : end_response
      end
    end

    # @return [void]
    def end_response
      finish(:response)
      @call.leave
    end

    # @return [void]
    def watch_hijack
      hijack = @env["rack.hijack"]
      @env["rack.hijack"] = -> { @env["rack.hijack_io"] = hold(hijack.call) }
    end

    # Keeps the call going until the application closes the socket.
    # @return [IO]
    def hold(socket)
      return socket if @hijacked

      @hijacked = socket
      @lock.synchronize { @unfinished << :socket }
      on_close = -> { finish(:socket) }
      %i[close close_read close_write].each do |name|
        socket.define_singleton_method(name) { super().tap { on_close.call if closed? } }
      end
      socket
    end

    # @return [void]
    def finish(part)
      @call.done if @lock.synchronize { @unfinished.delete(part) && @unfinished.empty? }
    end

    # @return [void]
    def fail_with(error)
      @call.report(error)
      @hijacked&.close
    end

    # Puma closes the connection on a ConnectionError, and adds nothing to the response.
    # @return [void]
    def guard
      yield
    rescue Exception => e
      e.is_a?(Puma::ConnectionError) ? @hijacked&.close : fail_with(e)
      raise Puma::ConnectionError
    end

    # @return [#each] an array stays one, so that Puma can state its length
    def wrap(body)
      body.instance_of?(Array) && body.all?(String) ? body : Body.new(body, method(:guard))
    end

    # Puma 5 does not know Rack 3's lists of values.
    # @return [Hash]
    def for_puma(headers)
      headers.to_enum.to_h do |name, value|
        next [name, ->(socket) { guard { value.call(hold(socket)) } }] if name == "rack.hijack"

        [name, value.is_a?(Array) ? value.join("\n") : value]
      end.except("x-console-done", "x-console-failed")
    end
  end
end
