require "sinatra/base"

class Notes < Sinatra::Base
  get("/client") { "#{request.scheme} #{settings.environment}" }
end

run Notes
