# frozen_string_literal: true

require "json"

# Any Rack application runs here. For Sinatra or another framework, add a Gemfile.
app = lambda do |env|
  request = Rack::Request.new(env)
  next [404, { "content-type" => "text/plain" }, ["Not found"]] unless request.path_info == "/"

  name = request.params.fetch("name", "world")
  puts "greeting #{name}" # What you print is this call's log.
  [200, { "content-type" => "application/json" }, [JSON.generate(message: "Hello, #{name}!")]]
end

run app
