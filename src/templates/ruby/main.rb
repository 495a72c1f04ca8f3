# frozen_string_literal: true

require "json"

# `context.request` is a Rack request, and the result is a Rack response.
def handler(context)
  body = context.request.body.read
  name = body.empty? ? "world" : JSON.parse(body).fetch("name", "world")
  puts "greeting #{name}" # What you print is this call's log.
  [200, { "content-type" => "application/json" }, [JSON.generate(message: "Hello, #{name}!")]]
end
