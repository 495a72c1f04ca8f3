# frozen_string_literal: true

# The local worker: serves one function over the socket on descriptor 3.

libraries = ENV.delete("CONSOLE_LIBRARIES")
$LOAD_PATH.unshift(*Dir.glob(File.join(libraries, "gems/*/lib"))) if libraries

require_relative "function"

socket = IO.new(3, "r+b")
socket.close_on_exec = true
socket.sync = $stdout.sync = true
socket.write(FissionConsole::Frames.pack({ ready: true }))

first, = FissionConsole::Frames.read(socket) || exit
function = FissionConsole::Function.new(first["load"], File.realpath(first["root"]))
while (call = FissionConsole::Frames.read(socket))
  socket.write(FissionConsole::Frames.pack(*function.call(*call)))
end
exit!(true)
