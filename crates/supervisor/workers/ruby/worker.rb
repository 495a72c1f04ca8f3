# frozen_string_literal: true

# The worker, as docs/worker-protocol.md describes it.

ENV.delete("CONSOLE_IMAGE")
if (libraries = ENV.delete("CONSOLE_LIBRARIES"))
  folders = Dir.glob(["gems/*/lib", "extensions/*/*/*"], base: libraries)
  $LOAD_PATH.unshift(*folders.map { |folder| File.join(libraries, folder) })
end

if (root = ARGV.shift)
  require_relative "bundle"
  FissionConsole::Bundle.setup(root)
end

require_relative "assignment"
require_relative "handler_server"
require_relative "output"

module FissionConsole
  # Starts, loads one function and serves it.
  module Worker
    class << self
      # @return [void]
      def run
        listener = UNIXServer.for_fd(3)
        control = IO.for_fd(4, "r:UTF-8")
        listener.close_on_exec = control.close_on_exec = true
        survive_sigterm
        Output.capture
        server = load_server(Assignment.new(control.gets || exit))
        Events.emit("loaded")
        server.run(listener, control)
      end

      private

      # A forked child inherits the trap, and must still end.
      # @return [void]
      def survive_sigterm
        worker = Process.pid
        trap("TERM") { raise SignalException, "TERM" unless Process.pid == worker }
      end

      # @return [HandlerServer, AppServer]
      def load_server(assignment)
        return HandlerServer.new(assignment) unless assignment.app?

        require_relative "app_server"
        AppServer.new(assignment)
      rescue Exception => e
        Events.emit_failure(assignment.failure(e))
        exit!(false)
      end
    end
  end
end

FissionConsole::Worker.run
