import java.io.BufferedReader;
import java.io.InputStreamReader;
import javax.tools.JavaCompiler;
import javax.tools.ToolProvider;

/** Runs javac for each line of its input, whose arguments are parted by tabs. Only the first run pays for starting. */
public class MendgymCompiler {
    public static void main(String[] ending) throws Exception {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            int status = compiler.run(null, System.out, System.out, line.split("\t"));
            System.out.println("\n" + ending[0] + " " + status);
        }
    }
}
