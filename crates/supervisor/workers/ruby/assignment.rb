# frozen_string_literal: true

require "json"
require_relative "failure"

module FissionConsole
  # The function that the supervisor gives this worker.
  class Assignment
    # Half of a worker's processes and threads are left to the function.
    MAX_THREADS = 64
    # A thread's stacks take 2 MB of the memory limit, so a full pool takes a quarter.
    MEMORY_MB_PER_THREAD = 8

    # @return [Hash]
    attr_reader :config
    # @return [String] the folder with the user's files
    attr_reader :root

    # @param line [String] from the control socket
    def initialize(line)
      root, @memory_mb, @config = JSON.parse(line).values_at("root", "memory_mb", "config")
      @root = File.realpath(root)
    end

    # @return [Boolean]
    def app? = config["handler_style"] == "app"

    # @return [Integer] how many calls run at once. The others wait for a thread.
    def threads = [config["concurrency"] || 1, @memory_mb / MEMORY_MB_PER_THREAD, MAX_THREADS].min

    # @param error [Exception]
    # @return [Failure]
    def failure(error) = Failure.new(error, root, @memory_mb)
  end
end
