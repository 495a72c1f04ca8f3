# frozen_string_literal: true

module FissionConsole
  # A bounded number of threads, each started when it is first needed.
  class ThreadPool
    # @param size [Integer]
    def initialize(size)
      @size = size
      @jobs = Queue.new
      @threads = []
    end

    # @return [void]
    def run(&job)
      @jobs << job
      grow if @jobs.size > @jobs.num_waiting && @threads.keep_if(&:alive?).size < @size
    end

    private

    # @return [void]
    def grow
      @threads << Thread.new { loop { @jobs.pop.call } }
    rescue ThreadError
      # The function has used up its threads or its memory, so the job waits for a thread that there is.
      raise if @threads.empty?
    end
  end
end
