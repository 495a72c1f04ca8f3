# frozen_string_literal: true

require_relative "exchange"
require_relative "function"
require_relative "thread_pool"

module FissionConsole
  # Serves a plain handler: on the main thread at concurrency 1, and above that on a pool.
  class HandlerServer
    # @param assignment [Assignment]
    def initialize(assignment)
      @assignment = assignment
      @function = Function.new(assignment.config, assignment.root)
      @pool = ThreadPool.new(assignment.threads) if assignment.threads > 1
      @idle = []
      # The pool's threads hand connections back through the queue, and wake the main thread through the pipe.
      @freed = Queue.new
      @wakeups, @waker = IO.pipe
    end

    # Ends the process when the control socket closes.
    # @param listener [UNIXServer]
    # @param control [IO]
    # @return [void]
    def run(listener, control)
      loop do
        IO.select([control, listener, @wakeups, *@idle]).first.each do |ready|
          exit!(true) if ready == control
          next @idle << Connection.new(listener.accept) if ready == listener

          ready == @wakeups ? take_freed : dispatch(@idle.delete(ready))
        end
      end
    end

    private

    # @return [void]
    def dispatch(connection)
      return serve(connection) { @idle << connection } unless @pool

      @pool.run { serve(connection) { free(connection) } }
    end

    # @return [void]
    def serve(connection, &on_free)
      request = connection.read_head or return connection.close

      Exchange.new(connection, request, @assignment).run(@function, &on_free)
    end

    # @return [void]
    def free(connection)
      @freed << connection
      @waker.write(".")
    end

    # @return [void]
    def take_freed
      @wakeups.readpartial(4096)
      @idle << @freed.pop until @freed.empty?
    end
  end
end
